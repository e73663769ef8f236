// A view too large for a link is kept in the browser, under a key in its tab's history entry.
const KEPT_FOR = 7 * 24 * 3600 * 1000 // milliseconds

const settled = (request) => new Promise((resolve, reject) => {
  request.onsuccess = () => resolve(request.result)
  request.onerror = () => reject(request.error)
})

async function shelf() {
  const opening = indexedDB.open("decoded-abundances")
  opening.onupgradeneeded = () => opening.result.createObjectStore("views")
  return (await settled(opening)).transaction("views", "readwrite").objectStore("views")
}

let lastKept = null

async function keep(content) {
  const earlier = lastKept, key = lastKept = content.byteLength ? Date.now() + Math.random() : null
  history.replaceState({ kept: key }, "")
  const views = await shelf()
  views.delete(IDBKeyRange.upperBound(Date.now() - KEPT_FOR))
  if (earlier) views.delete(earlier)
  if (key) views.put(new TextDecoder().decode(content), key)
}

async function recall() {
  const key = history.state?.kept
  return key && settled((await shelf()).get(key))
}

