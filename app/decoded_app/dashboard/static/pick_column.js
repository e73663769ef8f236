// Opens the page's column picker beside `anchor`. Resolves to the chosen column's key, or to null
// if it is dismissed. `none` labels a first entry whose key is "".
function pickColumn(anchor, current = "", none = "") {
  return new Promise((resolve) => {
    const detail = { anchor, current, none, resolve }
    dispatchEvent(new CustomEvent("pickcolumn", { detail }))
  })
}

