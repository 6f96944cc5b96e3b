// What is wrong with the page as it stands: faint text, covered controls, empty charts and what runs off the side.
() => {
  const elements = []
  const collect = (root) => root.querySelectorAll("*").forEach((element) => {
    if (element.checkVisibility({visibilityProperty: true})) elements.push(element)
    if (element.shadowRoot) collect(element.shadowRoot)
  })
  collect(document.body)
  const parent = (element) => element.parentElement ?? element.getRootNode().host
  const lineage = (element) => element ? [...lineage(parent(element)), element] : []

  const brush = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true})
  const luminance = (layers) => {
    for (const colour of ["white", ...layers]) { brush.fillStyle = colour; brush.fillRect(0, 0, 1, 1) }
    const [r, g, b] = [...brush.getImageData(0, 0, 1, 1).data].map((byte) => byte / 255)
      .map((share) => share <= 0.04045 ? share / 12.92 : ((share + 0.055) / 1.055) ** 2.4)
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05
  }
  const behind = (element) => lineage(element).map((each) => getComputedStyle(each).backgroundColor)
  const faults = []
  const judge = (what, colour, layers) => {
    const ratio = luminance([...layers, colour]) / luminance(layers), contrast = Math.max(ratio, 1 / ratio)
    if (contrast < 4.5) faults.push(`${what} has a contrast of ${contrast.toFixed(2)}`)
  }

  const own_text = (element) => element.matches("[type=checkbox], [type=file], [type=range]") ? "" :
    element.value ?? [...element.childNodes].filter((node) => node.nodeType == Node.TEXT_NODE).map((node) => node.data).join("")
  const label = (element) => `'${(element.textContent || element.title || own_text(element)).trim().slice(0, 30)}'`
  const texts = elements.filter((each) => String(each.matches("button") ? each.textContent : own_text(each)).trim() && !each.closest(":disabled"))
  for (const element of texts) judge(label(element), getComputedStyle(element).color, behind(element))

  const controls = elements.filter((each) => each.matches("button, input, select, textarea, tr[data-key]") && !each.disabled)
  for (const control of controls) {
    if (lineage(control).some((each) => each.matches(".fa-shut"))) control.focus()  // which opens its fold
    control.scrollIntoView({block: "center"})
    const box = control.getBoundingClientRect(), x = box.left + box.width / 2, y = box.top + box.height / 2
    let hit = document.elementFromPoint(x, y)
    for (let inner; (inner = hit?.shadowRoot?.elementFromPoint(x, y)) && inner !== hit;) hit = inner
    if (!lineage(hit).includes(control)) faults.push(`${label(control)} is covered`)
  }
  for (const element of elements) element.scrollTop = 0

  for (const {className, scrollWidth, clientWidth} of elements.filter((each) => each.matches(".fa-main, .fa-sidebar, .fa-header")))
    if (scrollWidth > clientWidth + 1) faults.push(`${className} is ${scrollWidth - clientWidth} px too wide`)

  const charts = [...Bokeh.index.all_views()].filter((view) => view.model.type == "Figure" && view.el.checkVisibility())
  for (const {model, el, frame} of charts) {
    const drawn = model.renderers.some(({data_source}) => data_source?.name && data_source.get_length() > 0)
    if (!drawn || frame.bbox.height < 40 || frame.bbox.width < 80) faults.push(`${model.name} is empty`)
    const paper = [...behind(el), model.border_fill_color ?? "transparent"]
    for (const colour of [model.title.text_color, ...[...model.below, ...model.left].flatMap((axis) => axis.major_label_text_color ?? [])])
      judge(`the text of ${model.name}`, colour, paper)
  }
  return {faults, texts: texts.length, controls: controls.length, charts: charts.length}
}
