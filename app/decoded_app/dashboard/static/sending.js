// Bokeh closes the connection on a message of over 20 MiB, so a long one travels in pieces.
const PIECE = 1_000_000 // characters
let transfers = 0

function send(model, message) {
  const json = JSON.stringify(message)
  if (json.length <= PIECE) return model.send_msg(message)
  // As ASCII, so that no cut falls inside a character.
  const text = json.replace(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
  const pieces = Math.ceil(text.length / PIECE), transfer = ++transfers
  for (let place = 0; place < pieces; place++) {
    model.send_msg({ transfer, place, pieces, piece: text.slice(place * PIECE, (place + 1) * PIECE) })
  }
}

