// An orthographic WebGL renderer of coloured meshes. Coordinates are right, anterior, superior.
// A surface has positions, faces, colours (RGBA, where A says whether the map is shown) and greys.
class SurfaceRenderer {
  static VERTEX_SHADER = `#version 300 es
    layout(location = 0) in vec3 position;
    layout(location = 1) in vec4 colour;
    layout(location = 2) in float grey;
    uniform mat3 rotation;
    uniform vec3 centre, scale;
    out vec3 point; out vec4 mapColour; out float shading;
    void main() {
      point = rotation * (position - centre);
      gl_Position = vec4(point * scale, 1);
      mapColour = colour;
      shading = grey;
    }`;
  // A cluster ends halfway along an edge, as in the static figures.
  static FRAGMENT_SHADER = `#version 300 es
    precision highp float;
    in vec3 point; in vec4 mapColour; in float shading;
    out vec4 result;
    void main() {
      float light = 0.85 + 0.15 * abs(normalize(cross(dFdx(point), dFdy(point))).z);
      result = vec4(light * (mapColour.a > 0.5 ? mapColour.rgb : vec3(shading)), 1);
    }`;

  constructor(gl) {
    this.gl = gl;
    this.program = gl.createProgram();
    const { VERTEX_SHADER, FRAGMENT_SHADER } = SurfaceRenderer;
    for (const [type, source] of [[gl.VERTEX_SHADER, VERTEX_SHADER], [gl.FRAGMENT_SHADER, FRAGMENT_SHADER]]) {
      const shader = gl.createShader(type);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(this.program, shader);
    }
    gl.linkProgram(this.program);
    gl.useProgram(this.program);
    gl.enable(gl.DEPTH_TEST);
    this.surfaces = [];
    this.buffers = [];
  }

  setSurfaces(surfaces) {
    const { gl } = this;
    this.buffers.splice(0).forEach((buffer) => gl.deleteBuffer(buffer));
    const upload = (target, array) => {
      const buffer = gl.createBuffer();
      gl.bindBuffer(target, buffer);
      gl.bufferData(target, array, gl.STATIC_DRAW);
      this.buffers.push(buffer);
    };
    const low = [Infinity, Infinity, Infinity], high = low.map((value) => -value);
    this.surfaces = surfaces;
    this.vertexArrays = surfaces.map(({ positions, colours, greys, faces }) => {
      const vertexArray = gl.createVertexArray();
      gl.bindVertexArray(vertexArray);
      [[positions, 3, gl.FLOAT], [colours, 4, gl.UNSIGNED_BYTE], [greys, 1, gl.UNSIGNED_BYTE]].forEach(([array, size, type], index) => {
        upload(gl.ARRAY_BUFFER, array);
        gl.enableVertexAttribArray(index);
        gl.vertexAttribPointer(index, size, type, true, 0, 0);
      });
      upload(gl.ELEMENT_ARRAY_BUFFER, faces);
      positions.forEach((value, index) => {
        low[index % 3] = Math.min(low[index % 3], value);
        high[index % 3] = Math.max(high[index % 3], value);
      });
      return vertexArray;
    });
    this.centre = low.map((value, axis) => (value + high[axis]) / 2);
    this.extent = Math.max(...high.map((value, axis) => value - low[axis]));
  }

  // The camera's angles are in degrees. An azimuth of 0 is on the right, and of 90 in front.
  drawFrame(azimuth, elevation, width, height) {
    const { gl, program } = this;
    const [a, e] = [azimuth, elevation].map((angle) => (angle * Math.PI) / 180);
    const { sin, cos } = Math;
    // The screen's right and up, and the direction to the camera.
    this.axes = [
      [-sin(a), cos(a), 0],
      [-sin(e) * cos(a), -sin(e) * sin(a), cos(e)],
      [cos(e) * cos(a), cos(e) * sin(a), sin(e)],
    ];
    this.pixelsPerUnit = (0.84 * Math.min(width, height)) / this.extent;
    Object.assign(gl.canvas, { width, height });
    gl.viewport(0, 0, width, height);
    gl.clearColor(1, 1, 1, 1);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.uniformMatrix3fv(gl.getUniformLocation(program, "rotation"), true, this.axes.flat());
    gl.uniform3fv(gl.getUniformLocation(program, "centre"), this.centre);
    const scale = [(2 * this.pixelsPerUnit) / width, (2 * this.pixelsPerUnit) / height, -1 / this.extent];
    gl.uniform3fv(gl.getUniformLocation(program, "scale"), scale);
    this.vertexArrays.forEach((vertexArray, index) => {
      gl.bindVertexArray(vertexArray);
      gl.drawElements(gl.TRIANGLES, this.surfaces[index].faces.length, gl.UNSIGNED_INT, 0);
    });
  }

  // Return the surface and the vertex that are shown at a pixel of the last frame, or null.
  pickVertex(column, row) {
    const { width, height } = this.gl.canvas;
    const offsets = [(column - width / 2) / this.pixelsPerUnit, (height / 2 - row) / this.pixelsPerUnit, 0];
    let nearest = null;
    for (const surface of this.surfaces) {
      const { positions, faces } = surface;
      const [x, y, depths] = this.axes.map(([i, j, k], axis) => {
        const origin = i * this.centre[0] + j * this.centre[1] + k * this.centre[2] + offsets[axis];
        return new Float32Array(positions.length / 3).map((_, n) =>
          i * positions[3 * n] + j * positions[3 * n + 1] + k * positions[3 * n + 2] - origin);
      });
      for (let start = 0; start < faces.length; start += 3) {
        const a = faces[start], b = faces[start + 1], c = faces[start + 2];
        // The barycentric coordinates of the pixel, up to a factor. Inside, they have one sign.
        const u = x[b] * y[c] - x[c] * y[b], v = x[c] * y[a] - x[a] * y[c], w = x[a] * y[b] - x[b] * y[a];
        if (u * v < 0 || v * w < 0 || u * w < 0 || u + v + w === 0) continue;
        const depth = (u * depths[a] + v * depths[b] + w * depths[c]) / (u + v + w);
        const weights = [u, v, w].map(Math.abs);
        const vertex = [a, b, c][weights.indexOf(Math.max(...weights))];
        if (!nearest || depth > nearest.depth) nearest = { surface, vertex, depth };
      }
    }
    return nearest;
  }
}
