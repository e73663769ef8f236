function element(tag, className, ...children) {
  const made = document.createElement(tag)
  made.className = className
  made.append(...children)
  return made
}

// "L_z (kpc km/s)" gets a subscript. Labels hold visitors' text, so they never become markup.
function typeset(label) {
  return label.split(/(?<=(?<![\p{L}\d_])\p{L})_(\p{L}+)(?![\p{L}\d_])/u)
    .map((part, i) => (i % 2 ? element("sub", "", part) : part))
}

