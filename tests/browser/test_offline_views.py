"""The linked views as one HTML file, opened with no network."""

from decoded_app.explore import standalone
from decoded_app.notebook import open_view
from decoded_app.state.view_spec import KINDS, ViewAxis, ViewSpec
from tests.browser.driver import HELPERS

SELECTED = """plots().map((plot) => plot.model.renderers
  .map((renderer) => renderer.data_source)
  .filter((source) => "key" in source.data)
  .flatMap((source) => Array.from(source.selected.indices, (index) => source.data.key[index])))"""
NAME = "</script><img src=x>$$"


def test_a_box_in_one_view_selects_the_same_stars_in_all(browser, small_store, table, tmp_path):
    view, stars = open_view(small_store), table(small_store)
    state, first = view.state, ViewSpec.of("fe_h", "mg_fe")
    state.set_planes(
        tuple(first.as_kind(kind, state.store, 4) for kind in KINDS if kind != "corner")
    )
    state.set_plane(1, ViewSpec(ViewAxis("f1"), ViewAxis("chi2_red", log=True)))
    state.rename("f1", NAME)
    view.select("R > 8")
    (path := tmp_path / "views.html").write_bytes(standalone.linked_html(state.snapshot))

    context = browser.new_context(offline=True, viewport={"width": 1366, "height": 900})
    page, problems = context.new_page(), []
    page.on("console", lambda line: line.type == "error" and problems.append(line.text))
    page.on("pageerror", problems.append)
    page.on(
        "request",
        lambda sent: sent.url.startswith(("file:", "data:", "blob:")) or problems.append(sent.url),
    )
    page.add_init_script(HELPERS)
    page.goto(path.as_uri())
    page.wait_for_function("window.Bokeh?.documents?.[0]?.is_idle && plots().length == 6")

    def pixel(x, y):
        return page.evaluate("([x, y]) => pixel(0, x, y)", [x, y])

    page.mouse.move(*pixel(-0.5, 0.3))
    page.mouse.down()
    page.mouse.move(*pixel(0, 0.1), steps=4)
    page.mouse.up()
    page.wait_for_function(f"{SELECTED}.every((rows) => rows.length)")
    chosen, *others = map(sorted, page.evaluate(SELECTED))
    assert others == [chosen] * 5
    shown = stars[(stars.R > 8) & (stars.chi2_red < 5)]

    def inside(margin):
        return set(
            shown.index[
                shown.fe_h.between(-0.5 - margin, margin)
                & shown.mg_fe.between(0.1 - margin, 0.3 + margin)
            ]
        )

    assert inside(-0.01) <= set(chosen) <= inside(0.01)
    assert len(chosen) > 300

    star = shown.loc[shown.fe_h.idxmin()]
    page.mouse.move(*pixel(float(star.fe_h), float(star.mg_fe)), steps=2)
    page.get_by_text(star.star_id).wait_for()
    span = "plots()[0].model.x_range.end - plots()[0].model.x_range.start"
    before = page.evaluate(span)
    page.mouse.wheel(0, -300)
    page.wait_for_function(f"{span} < {0.95 * before}")

    assert f"Linked views of {len(shown):,} stars." in page.inner_text("body")
    assert (page.locator("img").count(), problems) == (0, [])
    context.close()
