// Bokeh closes the connection on a message of over 20 MiB, so a long one travels in chunks.
const CHUNK = 1_000_000 // characters
let transfers = 0

function send(model, message) {
  const json = JSON.stringify(message)
  if (json.length <= CHUNK) return model.send_msg(message)
  // As ASCII, so that no cut falls inside a character.
  const text = json.replace(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
  const count = Math.ceil(text.length / CHUNK), transfer = ++transfers
  for (let index = 0; index < count; index++) {
    model.send_msg({ transfer, index, count, chunk: text.slice(index * CHUNK, (index + 1) * CHUNK) })
  }
}

