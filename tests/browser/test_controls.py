"""What the sidebar shows is what the views use."""

from playwright.sync_api import expect


def test_fields_show_the_state(visit, small_server, tmp_path):
    page = visit(small_server)
    page.field("Groups, k").fill("30")
    page.field("Medians").click(delay=200)
    expect(page.page.get_by_text("30 groups")).to_be_visible()
    page.field("Groups, k").fill("1")
    page.page.get_by_role("button", name="Lasso").click(delay=200)
    expect(page.page.get_by_role("button", name="Lasso")).to_have_attribute("aria-pressed", "true")
    expect(page.field("Groups, k")).to_have_value("30")
    page.enter("Groups, k", "1")
    expect(page.page.get_by_role("alert")).to_contain_text("still 30")
    expect(page.field("Medians")).to_be_checked()

    page.choose("Colour by", "Difference of two")
    page.choose("Channel", "f2 (late SN II)")
    page.press("2")
    expect(page.page.locator(".shared-bar .legend")).to_have_text("mean f2 − f1")
    expect(page.field("Groups, k")).to_have_value("30")
    expect(page.page.get_by_role("alert")).to_have_count(0)

    name = page.page.get_by_label("Name of f1")
    name.fill("")
    name.press("Enter")
    expect(name).to_have_value("SN II")

    page.set_axis(3, "y", "age")
    assert page.download_view(3, "CSV", tmp_path).name == "synthetic_view4.csv"

    page.show("Refit", "As M grows")
    page.page.get_by_label("Mn", exact=True).uncheck()
    page.press("3")
    expect(page.page.get_by_label("Mn", exact=True)).to_be_checked()


def test_an_answer_spares_what_has_been_typed_since(visit, small_server):
    page = visit(small_server)
    first, second = page.page.get_by_label("Filter"), page.page.get_by_label("Name the selection")
    first.fill("fe_h < 0")
    # In one step, so that the server cannot answer in between.
    first.evaluate(
        """(filter, name) => {
            filter.form.requestSubmit()
            name.value = "half typed"
            name.dispatchEvent(new Event("input", { bubbles: true }))
        }""",
        second.element_handle(),
    )
    expect(first).to_have_value("")
    expect(second).to_have_value("half typed")
