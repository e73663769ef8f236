// What a link leaves out is stored in the browser, under a key in its tab's history entry.
const MAX_AGE = 7 * 24 * 3600 * 1000 // milliseconds

const toPromise = (request) => new Promise((resolve, reject) => {
  request.onsuccess = request.oncomplete = () => resolve(request.result)
  request.onerror = request.onabort = () => reject(request.error)
})

async function openViewStore() {
  const opening = indexedDB.open("decoded-abundances")
  opening.onupgradeneeded = () => opening.result.createObjectStore("views")
  const views = (await toPromise(opening)).transaction("views", "readwrite").objectStore("views")
  views.delete(IDBKeyRange.upperBound(Date.now() - MAX_AGE))
  return views
}

// Resolves to the key once the view is stored.
async function storeView(blob) {
  const text = await blob.text(), key = Date.now() + Math.random(), views = await openViewStore()
  views.put(text, key)
  await toPromise(views.transaction)
  return key
}

async function loadView() {
  const key = history.state?.kept
  return key && toPromise((await openViewStore()).get(key))
}

const deleteView = (key) => openViewStore().then((views) => views.delete(key), () => {})

