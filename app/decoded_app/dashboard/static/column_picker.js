const GAP = 6 // pixels between a menu and its anchor or the window's edge
const MOST_COMPLETIONS = 7

const tokens = (text) => text.toLowerCase().match(/[\p{L}\d]+/gu) ?? []

// How well an entry matches what was typed: 0 for not at all.
function relevance({ name, label, words, meaning, topic }, query) {
  const wanted = tokens(query), joined = wanted.join("")
  const starts = (text) => wanted.every((word) => tokens(text).some((token) => token.startsWith(word)))
  const names = [name, label.replace(/ \(.*\)$/, "")].map((text) => tokens(text).join(""))
  const tests = [
    name === query.trim(),
    names.includes(joined),
    tokens(words)[0]?.startsWith(joined) && joined.length > 2,
    names.some((text) => text.startsWith(joined)),
    starts(`${name} ${label}`),
    starts(`${name} ${label} ${words}`),
    starts(`${name} ${label} ${words} ${meaning} ${topic}`),
  ]
  const first = tests.findIndex(Boolean)
  return first < 0 ? 0 : tests.length - first
}

function search(entries, query) {
  return entries.map((entry) => [relevance(entry, query), entry]).filter(([score]) => score)
    .sort(([a], [b]) => b - a).map(([, entry]) => entry)
}

function placeBeside(menu, anchor) {
  const box = anchor.getBoundingClientRect(), below = innerHeight - box.bottom >= box.top
  const room = (below ? innerHeight - box.bottom : box.top) - 2 * GAP
  menu.style.maxHeight = `${Math.min(420, room)}px`
  menu.style.left = `${Math.max(GAP, Math.min(box.left, innerWidth - menu.offsetWidth - GAP))}px`
  menu.style.top = below ? `${box.bottom + GAP}px` : "auto"
  menu.style.bottom = below ? "auto" : `${innerHeight - box.top + GAP}px`
}

// A list of entries, one of which the arrow keys have reached.
function optionList(onChoose) {
  const list = element("div", "options")
  let rows = [], active = -1
  Object.assign(list, { role: "listbox", ariaLabel: "Columns", tabIndex: -1 })
  list.onpointerdown = (event) => event.target === list || event.preventDefault() // keeps the focus in the text box
  const activate = (index, scroll) => {
    rows[active]?.setAttribute("aria-selected", "false")
    rows[active = index]?.setAttribute("aria-selected", "true")
    if (scroll) rows[active]?.scrollIntoView({ block: scroll })
    list.dispatchEvent(Object.assign(new Event("activate"), { row: rows[active] }))
  }
  const show = (entries, index, headings) => {
    rows = entries.map((entry) => {
      const label = element("span", "label", ...typeset(entry.label))
      const row = element("div", "option", label, element("code", "", entry.name), element("small", "", entry.meaning))
      Object.assign(row, { role: "option", id: `${Math.random()}`, onclick: () => onChoose(entry) })
      row.dataset.key = entry.key
      return row
    })
    const heading = ({ topic }, place) => (headings && topic && topic !== entries[place - 1]?.topic ? [element("div", "topic", topic)] : [])
    list.replaceChildren(...entries.flatMap((entry, place) => [...heading(entry, place), rows[place]]))
    if (!rows.length) list.append(element("p", "muted", "No column has these words."))
    list.scrollTop = 0
    activate(index, index > 0 && "center")
  }
  // Returns whether the key was used.
  const press = ({ key }) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[key]
    if (step && rows.length) activate((Math.max(active, step < 0 ? 0 : -1) + step + rows.length) % rows.length, "nearest")
    else if (key === "Enter" && rows[active]) rows[active].click()
    else return false
    return true
  }
  return { list, show, press }
}

function searchMenu(entries) {
  const input = element("input", "")
  let request = null
  const close = (key) => {
    const asked = request
    if (!asked) return
    request = null
    menu.hidePopover()
    asked.resolve(key)
  }
  const options = optionList((entry) => close(entry.key))
  const menu = element("div", "popover column-menu", input, options.list)
  menu.popover = "auto"
  Object.assign(input, { role: "combobox", ariaLabel: "Search columns", ariaExpanded: "true", spellcheck: false })
  input.placeholder = "Search: metallicity, alpha, height, f3…"
  options.list.addEventListener("activate", ({ row }) => input.setAttribute("aria-activedescendant", row?.id ?? ""))
  const show = () => {
    if (tokens(input.value).length) return options.show(search(entries(), input.value), 0)
    const none = request.none ? [{ key: "", name: "", label: request.none, meaning: "" }] : []
    const all = [...none, ...entries()]
    options.show(all, Math.max(0, all.findIndex(({ key }) => key === request.current)), true)
  }
  input.oninput = show
  input.onkeydown = (event) => {
    if (event.key === "Tab") close(null)
    if (event.key === "Tab" || options.press(event)) event.preventDefault()
  }
  menu.onbeforetoggle = ({ newState }) => {
    if (newState !== "closed") return
    request?.anchor.focus()
    request?.resolve(null)
    request = null
  }
  const open = (asked) => {
    close(null)
    request = { ...asked, resolve: (key) => { asked.anchor.focus(); asked.resolve(key) } }
    input.value = ""
    menu.showPopover({ source: asked.anchor }) // so that a popover which holds the anchor stays open
    placeBeside(menu, asked.anchor)
    show()
    input.focus()
  }
  return { menu, open }
}

// Suggests names for the word before the caret of any text field that has data-complete.
function completionMenu(entries) {
  let field = null, start = 0
  const close = () => {
    menu.hidePopover()
    field?.setAttribute("aria-expanded", "false")
    field = null
  }
  const accept = ({ name }) => {
    const rest = field.value.slice(field.selectionStart).match(/^[\p{L}\d_]*/u)[0]
    field.setSelectionRange(start, field.selectionStart + rest.length)
    document.execCommand("insertText", false, name) // unlike setRangeText, this can be undone, and counts as an edit
    close()
  }
  const options = optionList(accept)
  const menu = element("div", "popover column-menu completions", options.list, element("small", "muted", "Tab completes; ↓ chooses"))
  menu.popover = "manual"
  options.list.addEventListener("activate", ({ row }) => { if (field) field.ariaActiveDescendantElement = row ?? null })
  const suggest = (input) => {
    const word = input.value.slice(0, input.selectionStart).slice(-100).match(/(?<![\p{L}\d_."'])\p{L}[\p{L}\d_]*$/u)?.[0]
    const found = word && !["and", "or", "not"].includes(word) ? search(entries().filter(({ name }) => name), word) : []
    if (!found.length) return close()
    field = input
    start = input.selectionStart - word.length
    input.setAttribute("aria-expanded", "true")
    menu.showPopover()
    placeBeside(menu, input)
    options.show(found.slice(0, MOST_COMPLETIONS), -1)
  }
  const handle = (event) => {
    if (event.type === "input") return suggest(event.target)
    if (!field || ["Shift", "Control", "Alt", "Meta"].includes(event.key)) return
    const completes = event.key === "Tab" && !event.shiftKey
    if (completes) (options.list.querySelector("[aria-selected=true]") ?? options.list.firstChild).click()
    if (completes || options.press(event)) event.preventDefault()
    else close()
  }
  return { menu, handle }
}

export function render({ model }) {
  const entries = () => JSON.parse(model.entries)
  const picker = searchMenu(entries)
  const completions = completionMenu(() => [...entries(), ...JSON.parse(model.other_names)])
  addEventListener("completename", ({ detail }) => completions.handle(detail))
  addEventListener("pickcolumn", ({ detail }) => picker.open(detail))
  return element("div", "", picker.menu, completions.menu)
}
