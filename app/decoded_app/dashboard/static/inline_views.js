// The notebook's side of inline_views.py: an iframe whose Bokeh document follows the kernel's.
const HEIGHT = "720px"
const EMPTY_PAGE = `<!doctype html><html lang="en"><meta charset="utf-8">
  <style>html, body { height: 100%; margin: 0; overflow: hidden } body > p { margin: 1em; font: 14px sans-serif; color: gray }</style>
  <body><p>Drawing the linked views. They wait while a cell is running.</p></body></html>`

// The page follows JupyterLab's theme, or VS Code's.
function followTheme(inner) {
  const show = () => {
    const { jpThemeLight, vscodeThemeKind } = document.body.dataset
    if (!jpThemeLight && !vscodeThemeKind) return
    const light = jpThemeLight === "true" || vscodeThemeKind?.includes("light")
    inner.document.documentElement.dataset.theme = light ? "light" : "dark"
    inner.dispatchEvent(new inner.Event("themechange"))
  }
  const observer = new MutationObserver(show)
  observer.observe(document.body, { attributeFilter: ["data-jp-theme-light", "data-vscode-theme-kind"] })
  show()
  return () => observer.disconnect()
}

// Builds the page, and returns a function that applies a patch to it once it can take one.
function build(inner, { head, scripts, document: content }, send) {
  const page = inner.document
  page.head.append(page.createRange().createContextualFragment(head))
  inner.esmsInitOptions = { shimMode: true } // as on Panel's own pages
  for (const text of scripts) page.head.append(Object.assign(page.createElement("script"), { text }))
  // Bokeh recognises only the arrays and objects of its own window.
  const parse = (text) => inner.JSON.parse(text)
  const doc = inner.Bokeh.require("document").Document.from_json(parse(content))
  doc.on_change((event) => {
    if (event.sync) send(JSON.stringify(doc.create_json_patch(inner.Array.of(event))))
  })
  const idle = new Promise((resolve) => doc.idle.connect(resolve))
  page.body.replaceChildren()
  inner.Bokeh.embed.add_document_standalone(doc, page.body)
  return (patch) => idle.then(() => doc.apply_json_patch(parse(patch)))
}

function render({ model, el }) {
  const frame = Object.assign(document.createElement("iframe"), { title: "Linked views", srcdoc: EMPTY_PAGE })
  const box = document.createElement("div")
  frame.style.cssText = "display: block; width: 100%; height: 100%; border: 0"
  box.style.cssText = `height: ${HEIGHT}; padding-bottom: 10px; overflow: hidden; resize: vertical; border: 1px solid #8884`
  let key, apply, unfollow
  const send = (action, fields) => model.send({ frame: key, action, ...fields })
  const close = () => {
    if (key && model.comm_live !== false) send("close")
    unfollow?.()
    key = apply = unfollow = undefined
  }
  // An iframe loads afresh whenever its cell is moved.
  frame.addEventListener("load", () => {
    close()
    key = Math.random().toString(36).slice(2)
    send("open")
  })
  const receive = (message) => {
    if (message.frame !== key) return
    const inner = frame.contentWindow
    if (message.document) {
      try {
        apply = build(inner, message, (patch) => send("patch", { patch }))
      } catch (error) { // which the notebook would swallow
        return box.replaceWith(`The linked views could not be drawn: ${error}`)
      }
      unfollow = followTheme(inner)
      inner.addEventListener("fullscreen", () => (document.fullscreenElement ? document.exitFullscreen() : frame.requestFullscreen()))
    } else if (message.closed) {
      close()
      box.replaceWith(message.closed)
    } else {
      apply(message.patch)
    }
  }
  model.on("msg:custom", receive)
  addEventListener("pagehide", close)
  box.append(frame)
  el.append(box)
  return () => {
    close()
    model.off("msg:custom", receive)
    removeEventListener("pagehide", close)
  }
}

export default { render }
