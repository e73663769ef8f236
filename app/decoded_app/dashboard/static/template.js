const base64 = (file) => new Promise((resolve) => {
  const reader = new FileReader()
  reader.onload = () => resolve(reader.result.split(",")[1] ?? "")
  reader.readAsDataURL(file)
})

const LONGEST_PRESS = 500 // milliseconds
const LONGEST_TEXT = 4_000_000 // characters: the limit of an expression and of pasted ids

// Refuses over-long text at the field: sending it for the server to refuse could take minutes.
function isTooLong(field) {
  if (!(field.value?.length > LONGEST_TEXT)) return false
  field.setCustomValidity(`This is over ${LONGEST_TEXT.toLocaleString("en")} characters, which is the limit.`)
  field.reportValidity()
  field.addEventListener("input", () => field.setCustomValidity(""), { once: true })
  return true
}

let pressed = false
for (const type of ["pointerdown", "pointerup"]) {
  addEventListener(type, () => { pressed = type === "pointerdown" }, true)
}

addEventListener("gotpointercapture", ({ pointerType }) => { pressed &&= pointerType !== "mouse" }, true) // a drag in a view

// Delays a redraw while a mouse button is down. A press ends an edit, and the redraw that follows
// must not move or tick the element under the pointer.
function afterPress(draw) {
  if (!pressed) return draw()
  const timer = setTimeout(draw, LONGEST_PRESS)
  const release = () => {
    clearTimeout(timer)
    setTimeout(draw)
  }
  addEventListener("pointerup", release, { once: true, capture: true })
}

// An element with data-action reports its data: a form when it is sent, a field when it changes,
// and anything else when it is clicked. One with data-column first asks for a column, as its value.
export function render({ model }) {
  const root = document.createElement("div")
  root.className = "template"
  const draw = () => morph(root, Object.assign(document.createElement("div"), { innerHTML: model.markup }))
  const sent = new Set() // the fields that have not been typed in since they were reported
  const report = async (event) => {
    const source = event.target.closest("[data-action]")
    const expected = { FORM: "submit", INPUT: "change", SELECT: "change" }[source?.tagName] ?? "click"
    if (!source || event.type !== expected || event.target.closest(".help, .explanation")) return
    // The second half of a double click would hit whatever has moved into the removed item's place.
    if ("once" in source.dataset && event.detail > 1) return
    if (event.type === "submit") event.preventDefault()
    if ([...source.elements ?? [source]].some(isTooLong)) return
    const message = { ...source.dataset, value: String(source.type === "checkbox" ? source.checked : source.value ?? "") }
    if (event.type === "submit") {
      const fields = new FormData(source, event.submitter)
      for (const [name, value] of fields) message[name] = name.endsWith("[]") ? fields.getAll(name) : value
    } else if (source.files) {
      const [file] = source.files
      if (!file) return
      source.value = ""
      message.value = file.name
      if (file.size <= Number(source.dataset.limit)) message.content = await base64(file)
    }
    if ("column" in source.dataset) {
      message.value = await pickColumn(source, source.dataset.column, source.dataset.none)
      if (message.value === null) return
    }
    for (const field of source.elements ?? [source]) sent.add(field)
    send(model, message)
  }
  for (const type of ["click", "change", "submit"]) root.addEventListener(type, report)
  // Enter looks up ids. Positions, which have points or colons, need it to begin another line.
  root.addEventListener("keydown", (event) => {
    const { form, value } = event.target
    if (event.key !== "Enter" || event.shiftKey || !event.target.matches("[data-action=ids] textarea") || /[.:]/.test(value)) return
    event.preventDefault()
    form.requestSubmit()
  })
  // An element with data-event needs no server: a click on it is announced to the window.
  root.addEventListener("click", ({ target }) => {
    const detail = target.closest("[data-event]")
    if (detail) dispatchEvent(new CustomEvent(detail.dataset.event, { detail }))
  })
  for (const type of ["input", "keydown", "focusout"]) {
    root.addEventListener(type, (detail) => "complete" in detail.target.dataset && dispatchEvent(new CustomEvent("completename", { detail })))
  }
  model.on("markup", () => afterPress(draw))
  root.addEventListener("change", ({ target }) => { pressed &&= target.tagName !== "SELECT" }) // an open menu swallows pointerup
  root.addEventListener("input", ({ target }) => sent.delete(target))
  model.on("msg:custom", (which) => {
    if (which === "all") root.querySelectorAll("form").forEach((form) => form.reset())
    for (const input of root.querySelectorAll("input:not([type])")) {
      if (which === "all" || sent.has(input)) input.value = input.defaultValue
    }
    sent.clear()
  })
  draw()
  return root
}
