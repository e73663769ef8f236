// What a link leaves out is kept in the browser, under a key in its tab's history entry.
const KEPT_FOR = 7 * 24 * 3600 * 1000 // milliseconds

const settled = (request) => new Promise((resolve, reject) => {
  request.onsuccess = request.oncomplete = () => resolve(request.result)
  request.onerror = request.onabort = () => reject(request.error)
})

async function keptViews() {
  const opening = indexedDB.open("decoded-abundances")
  opening.onupgradeneeded = () => opening.result.createObjectStore("views")
  const views = (await settled(opening)).transaction("views", "readwrite").objectStore("views")
  views.delete(IDBKeyRange.upperBound(Date.now() - KEPT_FOR))
  return views
}

// Resolves to the key once the view is stored.
async function keep(blob) {
  const text = await blob.text(), key = Date.now() + Math.random(), views = await keptViews()
  views.put(text, key)
  await settled(views.transaction)
  return key
}

async function recall() {
  const key = history.state?.kept
  return key && settled((await keptViews()).get(key))
}

const discard = (key) => keptViews().then((views) => views.delete(key), () => {})

