// Gives every layer the stars or groups that have been selected in one plot's own layers.
export default ({ own, every, key }) => {
  const chosen = new Set(own.flatMap(({ data_source: { data, selected } }) =>
    Array.from(selected.indices, (index) => data[key][index])))
  for (const layer of every) {
    const { data, selected } = layer.data_source
    const indices = Array.from(data[key].keys()).filter((index) => chosen.has(data[key][index]))
    selected.setv({ indices })
    // To Bokeh an empty selection means every point, so a layer with none of them is muted.
    layer.muted = chosen.size > 0 && indices.length === 0
  }
}
