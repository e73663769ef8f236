// Ticks for the linked views' axes. Positions are drawn values, so log10 on a logarithmic axis.
const DIGIT_WIDTH = 6.5, LABEL_HEIGHT = 12 // pixels
const LEAST_GAP = 8, PIXELS_PER_TICK = { x: 42, y: 26 }
const SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"

function tickLabel(value, step) {
  const size = Math.abs(value), rounded = Number(value.toPrecision(12))
  if (size < step / 1e3) return "0"
  const text = size >= 1e7 || size < 1e-4 ? rounded.toExponential().replace("+", "")
    : step >= 5e3 ? `${rounded / 1e3}k` : String(rounded)
  return text.replaceAll("-", "−")
}

function powerLabel(power) {
  if (Math.abs(power) <= 3) return tickLabel(10 ** power, 0)
  return `10${String(power).replace("-", "⁻").replace(/\d/g, (digit) => SUPERSCRIPTS[digit])}`
}

function multiples(low, high, step) {
  const first = Math.ceil(low / step)
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) => (first + n) * step)
}

// Sets of round values between two limits, from the densest to the sparsest.
function* roundTicks(low, high) {
  const finest = Math.floor(Math.log10((high - low) / 12))
  for (let power = finest; power < finest + 4; power++) {
    for (const step of [1, 2, 5].map((digit) => digit * 10 ** power)) {
      yield multiples(low, high, step).map((value) => [value, tickLabel(value, step)])
    }
  }
}

function* logTicks(low, high) {
  if (high - low < 0.8) {
    for (const ticks of roundTicks(10 ** low, 10 ** high)) yield ticks.map(([value, label]) => [Math.log10(value), label])
    return
  }
  for (const digits of high - low < 3 ? [[1, 2, 5], [1, 3]] : []) {
    yield multiples(low - 1, high, 1).flatMap((power) => digits.map((digit) => digit * 10 ** power))
      .map((value) => [Math.log10(value), tickLabel(value, value / 10)]).filter(([at]) => low <= at && at <= high)
  }
  for (let stride = 1; ; stride++) yield multiples(low, high, stride).map((power) => [power, powerLabel(power)])
}

// Returns [position, label] for the densest round ticks whose labels keep clear of each other.
function axisTicks({ start, end, log }, side, pixels) {
  const low = Math.min(start, end), high = Math.max(start, end)
  if (!(pixels > 0 && high > low && high - low < Infinity)) return []
  const extent = (label) => (side === "x" ? DIGIT_WIDTH * label.length : LABEL_HEIGHT)
  const isClear = ([a, first], [b, second]) =>
    pixels * (b - a) / (high - low) >= (extent(first) + extent(second)) / 2 + LEAST_GAP
  const most = Math.min(10, Math.max(5, pixels / PIXELS_PER_TICK[side]))
  for (const ticks of (log ? logTicks : roundTicks)(low, high)) {
    if (ticks.length <= most && ticks.slice(1).every((tick, n) => isClear(ticks[n], tick))) return ticks
  }
  return []
}

