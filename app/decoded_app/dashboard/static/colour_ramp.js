function colourRamp({ stops, ticks }) {
  const ramp = element("div", "ramp", ...ticks.map(([share, label]) => {
    const tick = element("span", "tick", label)
    tick.style.bottom = `${100 * share}%`
    return tick
  }))
  ramp.style.background = `linear-gradient(to top, ${stops})`
  ramp.style.marginRight = `${Math.max(0, ...ticks.map(([, label]) => label.length)) + 0.5}ch`
  return ramp
}

