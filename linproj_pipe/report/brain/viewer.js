// The controls of the 3D brain. build_viewer_data in viewer.py produces its input.
(() => {
  "use strict";
  const NO_DATA_CODE = -32768;
  const HEMISPHERE_GAP = 0.08; // as a fraction of the width of a hemisphere
  // Azimuth and elevation.
  const CAMERAS = { Left: [180, 0], Right: [0, 0], Above: [270, 90], Below: [270, -90], Front: [90, 0], Back: [270, 0] };
  const ROTATED = "Rotated";
  const AXIS_LABELS = [["Left", "Right"], ["Posterior", "Anterior"], ["Inferior", "Superior"]];
  const DEGREES_PER_PIXEL = 0.5, DEGREES_PER_KEY = 10, MAX_TAP_PIXELS = 6;
  const KEY_STEPS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
  const PICTURE = { width: 1800, height: 1200, legendHeight: 260, fontSize: 34 };
  const getElement = (name) => document.getElementById(`viewer-${name}`);
  const data = JSON.parse(getElement("data").textContent);
  const hemispheres = Object.keys(data.hemispheres);
  const stage = getElement("stage"), slider = getElement("threshold"), readout = getElement("readout");
  const hint = readout.textContent;
  let renderer, camera;

  const decodedArrays = new Map();
  function decodeArray(text, ArrayType) {
    if (!decodedArrays.has(text)) {
      const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
      const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
      decodedArrays.set(text, new Response(stream).arrayBuffer().then((buffer) => new ArrayType(buffer)));
    }
    return decodedArrays.get(text);
  }
  async function dequantiseArray({ step, data }) {
    return new Float32Array(await decodeArray(data, Int16Array)).map((n) => (n === NO_DATA_CODE ? NaN : n * step));
  }
  const formatNumber = (value) => (+value.toPrecision(3)).toString().replace("-", "−");

  function setOptions(name, titles) {
    const select = getElement(name);
    const previousTitle = select.value;
    select.replaceChildren(...titles.map((title) => new Option(title, title, false, title === previousTitle)));
    select.parentElement.hidden = titles.length < 2;
  }
  const getMaps = () => data.analyses[getElement("analysis").selectedIndex].maps;
  // A thresholded map has only a mask, and inherits its values and scale from the z map.
  const getSelectedMap = () => ({ ...getMaps()[0], ...getMaps()[getElement("map").selectedIndex] });
  const getThreshold = () => Math.max(+slider.value, getSelectedMap().threshold ?? 0);

  // The slider is in the map's unit, so its value means nothing for another map.
  function resetSlider() {
    const { limit, threshold } = getSelectedMap();
    Object.assign(slider, { min: threshold ?? 0, max: Math.max(limit, threshold ?? 0), value: 0 });
  }

  async function buildSurface(hemisphere, map) {
    const encoded = data.hemispheres[hemisphere];
    const positions = await dequantiseArray(encoded.shapes[getElement("shape").selectedIndex]);
    // Each inflated hemisphere is centred on the origin, so translate it along x to avoid overlap.
    let low = Infinity, high = -Infinity;
    for (let index = 0; index < positions.length; index += 3) {
      low = Math.min(low, positions[index]);
      high = Math.max(high, positions[index]);
    }
    const margin = (HEMISPHERE_GAP / 2) * (high - low);
    const shift = hemisphere === "L" ? -high - margin : -low + margin;
    for (let index = 0; index < positions.length; index += 3) positions[index] += shift;

    const values = await dequantiseArray(map.values[hemisphere]);
    const mask = map.mask && (await decodeArray(map.mask[hemisphere], Uint8Array));
    const greys = (await decodeArray(encoded.greys, Uint8Array)).map((grey, vertex) =>
      (Number.isNaN(values[vertex]) ? 255 * data.noDataGrey : grey));
    const colours = new Uint8Array(4 * values.length), table = data.colours[map.colours];
    // At its minimum the slider hides nothing, as quantisation can move a value across it.
    const threshold = +slider.value > +slider.min ? +slider.value : 0, weight = data.shadingWeight;
    let visibleCount = 0;
    values.forEach((value, vertex) => {
      const position = Math.min(1, Math.max(0, (value - map.low) / (map.limit - map.low)));
      const colour = table[Math.round(position * (table.length - 1))];
      for (let channel = 0; channel < 3; channel++) {
        const grey = greys[vertex];
        colours[4 * vertex + channel] = colour ? 255 * (1 - weight) * colour[channel] + weight * grey : grey;
      }
      if (Math.abs(value) >= threshold && (!mask || mask[vertex])) {
        colours[4 * vertex + 3] = 255;
        visibleCount++;
      }
    });
    const labels = encoded.labels && (await decodeArray(encoded.labels, Int32Array));
    const faces = await decodeArray(encoded.faces, Uint32Array);
    return { name: encoded.name, positions, faces, colours, greys, values, labels, visibleCount };
  }

  function describeView() {
    const view = getElement("view").value, [first, second] = renderer.surfaces;
    const subject = second ? "Both hemispheres" : `${first.name === "left" ? "Left" : "Right"} hemisphere`;
    if (!second && ["Left", "Right"].includes(view)) {
      return `${subject}, ${view.toLowerCase() === first.name ? "lateral" : "medial"} view`;
    }
    const side = ["Above", "Below"].includes(view) ? view : `the ${view}`;
    return view === ROTATED ? subject : `${subject}, from ${side.toLowerCase()}`;
  }

  // Draw the brain, and a label at both ends of each axis that lies near the plane of the screen.
  function drawView(context, width, height, fontSize) {
    renderer.drawFrame(...camera, width, height);
    context.drawImage(renderer.gl.canvas, 0, 0);
    Object.assign(context, { font: `${fontSize}px system-ui, sans-serif`, fillStyle: "#4d5861", textBaseline: "middle" });
    const [right, up] = renderer.axes, radius = 0.47 * Math.min(width, height);
    AXIS_LABELS.forEach((labels, axis) => {
      const length = Math.hypot(right[axis], up[axis]);
      if (length < 0.75) return;
      labels.forEach((label, end) => {
        const distance = ((2 * end - 1) * radius) / length, halfWidth = context.measureText(label).width / 2;
        const x = width / 2 + (right[axis] * distance * (radius + halfWidth)) / radius;
        context.textAlign = "center";
        context.fillText(label, Math.min(width - halfWidth - 2, Math.max(halfWidth + 2, x)), height / 2 - up[axis] * distance);
      });
    });
  }

  function drawLegend(context, x, y, width, height) {
    const map = getSelectedMap(), table = data.colours[map.colours], weight = data.shadingWeight;
    for (let column = 0; column < width; column++) {
      const value = map.low + (column / (width - 1)) * (map.limit - map.low);
      const colour = table[Math.round((column / (width - 1)) * (table.length - 1))];
      const isVisible = Math.abs(value) >= getThreshold();
      context.fillStyle = `rgb(${colour.map((c) => 255 * (isVisible ? (1 - weight) * c + weight * 0.7 : 0.7))})`;
      context.fillRect(x + column, y, 1, height);
    }
  }

  function drawStage() {
    const canvas = getElement("canvas"), bar = getElement("bar");
    canvas.width = Math.round(stage.clientWidth * devicePixelRatio);
    canvas.height = Math.round(stage.clientHeight * devicePixelRatio);
    if (!canvas.width || !renderer.surfaces.length) return;
    drawView(canvas.getContext("2d"), canvas.width, canvas.height, 13 * devicePixelRatio);
    drawLegend(bar.getContext("2d"), 0, 0, bar.width, bar.height);
    getElement("caption").textContent = describeView();
  }

  async function updateSurfaces() {
    const map = getSelectedMap(), choice = getElement("hemispheres").selectedIndex;
    const selected = choice ? [hemispheres[choice - 1]] : hemispheres;
    const surfaces = await Promise.all(selected.map((hemisphere) => buildSurface(hemisphere, map)));
    renderer.setSurfaces(surfaces);
    getElement("cutoff").textContent = (map.colours === "signed" ? "±" : "") + formatNumber(getThreshold());
    [["low", map.low], ["high", map.limit]].forEach(([name, value], end) => {
      getElement(name).textContent = formatNumber(value) + (map.signs[end] && `: ${map.signs[end]}`);
    });
    getElement("label").textContent = map.label.replace("\n", "; ");
    const scope = choice ? ` in the ${surfaces[0].name} hemisphere` : "";
    const isEmpty = surfaces.every((surface) => !surface.visibleCount);
    getElement("empty").textContent = isEmpty ? `Nothing passes this threshold${scope}.` : "";
  }

  // Coalesce the events that arrive during a draw into one further draw.
  let isDrawing = false, isStale = false, needsSurfaces = true;
  async function requestDraw() {
    readout.textContent = hint;
    isStale = true;
    if (isDrawing) return;
    isDrawing = true;
    stage.ariaBusy = "true";
    while (isStale) {
      await new Promise(requestAnimationFrame);
      isStale = false;
      if (needsSurfaces) {
        needsSurfaces = false;
        await updateSurfaces();
      }
      drawStage();
    }
    isDrawing = false;
    stage.ariaBusy = "false";
  }

  function rotateCamera(azimuthStep, elevationStep) {
    camera = [camera[0] + azimuthStep, Math.max(-90, Math.min(90, camera[1] + elevationStep))];
    getElement("view").value = ROTATED;
    requestDraw();
  }

  function showReadout({ clientX, clientY }) {
    if (isDrawing) return;
    const { left, top } = getElement("canvas").getBoundingClientRect();
    const pick = renderer.pickVertex((clientX - left) * devicePixelRatio, (clientY - top) * devicePixelRatio);
    readout.textContent = hint;
    if (!pick) return;
    const { surface: { name, values, labels }, vertex } = pick;
    const region = (labels && data.regions[labels[vertex] - 1]) || "hemisphere";
    const value = Number.isNaN(values[vertex]) ? "not analysed" : formatNumber(values[vertex]);
    readout.textContent = `${name} ${region}${data.namesVertices ? `, vertex ${vertex}` : ""}: ${value}`;
  }

  // The stage's touch-action leaves a vertical swipe to the page, which then cancels the pointer.
  function addPointerListeners() {
    let drag = null;
    stage.addEventListener("pointerdown", (event) => {
      drag = { x: event.clientX, y: event.clientY, isTap: true };
      stage.setPointerCapture(event.pointerId);
    });
    stage.addEventListener("pointermove", (event) => {
      if (!drag) return showReadout(event);
      const dx = event.clientX - drag.x, dy = event.clientY - drag.y;
      const distance = event.pointerType === "touch" ? Math.abs(dx) : Math.hypot(dx, dy);
      if (drag.isTap && distance < MAX_TAP_PIXELS) return;
      drag = { x: event.clientX, y: event.clientY, isTap: false };
      rotateCamera(-dx * DEGREES_PER_PIXEL, dy * DEGREES_PER_PIXEL);
    });
    stage.addEventListener("pointerup", (event) => {
      if (drag?.isTap) showReadout(event);
      drag = null;
    });
    stage.addEventListener("pointercancel", () => (drag = null));
    stage.addEventListener("pointerleave", ({ pointerType }) => {
      if (pointerType === "mouse") readout.textContent = hint;
    });
    stage.addEventListener("keydown", (event) => {
      if (!KEY_STEPS[event.key] || !event.shiftKey) return;
      event.preventDefault();
      rotateCamera(...KEY_STEPS[event.key].map((step) => step * DEGREES_PER_KEY));
    });
  }

  function savePicture() {
    const { width, height, legendHeight, fontSize } = PICTURE;
    const canvas = Object.assign(document.createElement("canvas"), { width, height: height + legendHeight });
    const context = canvas.getContext("2d"), getText = (name) => getElement(name).textContent;
    context.fillStyle = "white";
    context.fillRect(0, 0, width, canvas.height);
    drawView(context, width, height, fontSize);
    drawLegend(context, width / 8, height + 70, (3 * width) / 4, 30);
    const name = getElement("analysis").value;
    const threshold = getThreshold() ? `; hidden below ${getText("cutoff")}` : "";
    context.fillStyle = "black";
    for (const [text, align, x, y, maxWidth] of [
      [`${name}: ${describeView()}. ${getText("empty")}`, "center", width / 2, 30, width],
      [getText("low"), "left", width / 8, 135, 0.36 * width],
      [getText("high"), "right", (7 * width) / 8, 135, 0.36 * width],
      [getText("label") + threshold, "center", width / 2, 200, width],
    ]) {
      context.textAlign = align;
      context.fillText(text, x, height + y, maxWidth);
    }
    Object.assign(document.createElement("a"), { href: canvas.toDataURL(), download: `${name}.png` }).click();
    requestDraw();
  }

  function initialiseViewer() {
    const gl = document.createElement("canvas").getContext("webgl2");
    if (!gl) {
      readout.textContent = "This browser has no WebGL 2, which the 3D brain needs.";
      return;
    }
    renderer = new SurfaceRenderer(gl);
    setOptions("analysis", data.analyses.map((analysis) => analysis.name));
    setOptions("map", getMaps().map((map) => map.title));
    setOptions("shape", data.shapes);
    setOptions("hemispheres", hemispheres.length > 1 ? ["Both", "Left", "Right"] : ["One"]);
    setOptions("view", [...Object.keys(CAMERAS), ROTATED]);
    const view = getElement("view");
    Object.assign(view.lastChild, { disabled: true, hidden: true });
    view.value = hemispheres[0] === "R" ? "Right" : "Left";
    camera = CAMERAS[view.value];
    resetSlider();
    getElement("controls").addEventListener("input", ({ target }) => {
      if (target === getElement("analysis")) setOptions("map", getMaps().map((map) => map.title));
      if (target === getElement("analysis") || target === getElement("map")) resetSlider();
      if (target === view) camera = CAMERAS[view.value];
      else needsSurfaces = true;
      requestDraw();
    });
    getElement("save").addEventListener("click", savePicture);
    addPointerListeners();
    new ResizeObserver(requestDraw).observe(stage);
  }

  // Decoding a high-resolution mesh takes a while, so defer it until the viewer is in the viewport.
  new IntersectionObserver((entries, observer) => {
    if (entries.some((entry) => entry.isIntersecting)) {
      observer.disconnect();
      initialiseViewer();
    }
  }).observe(stage);
})();
