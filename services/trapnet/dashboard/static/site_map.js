import { leaflet as L } from "nicegui-leaflet";
import { loadResource } from "../../static/utils/resources.js";

const STEPS = [[0, 0], [0, -0.5], [0, 0.5], [0, -1], [0, 1], [-1, -1], [1, -1], [-1, 1], [1, 1]];

// Leaflet takes a string for markup, so it is only ever given elements.
const element = (tag, textContent, fields = {}) => Object.assign(document.createElement(tag), { textContent }, fields);

function card({ name, tip, links = [] }) {
  const whole = element("div", "", { className: "tip" });
  whole.append(element("strong", name), element("div", tip));
  for (const [label, href] of links) whole.append(element("a", `Trap ${label}`, { href }));
  return whole;
}

export default {
  template: `<div class="map" role="region" aria-label="Map"><div ref="canvas"></div></div>`,
  props: { tiles: String, attribution: String, shapes: String, marks: String, resourcePath: String },
  watch: {
    marks() {
      this.draw();
    },
  },
  async mounted() {
    await this.$nextTick();
    await loadResource(`${window.path_prefix}${this.resourcePath}/leaflet/leaflet.css`);
    if (!this.$refs.canvas) return;
    const options = { attributionControl: false, zoomSnap: 0, scrollWheelZoom: false, dragging: !L.Browser.mobile };
    this.map = L.map(this.$refs.canvas, { ...options, zoomControl: false, maxZoom: 18 }).setView([0, 0], 1);
    L.control.scale({ imperial: false }).addTo(this.map);
    if (this.tiles) {
      L.tileLayer(this.tiles, { referrerPolicy: "origin" }).addTo(this.map);
      L.control.attribution({ prefix: false }).addAttribution(element("span", this.attribution).innerHTML).addTo(this.map);
    }
    L.control.zoom({ position: "bottomright" }).addTo(this.map);
    this.drawn = L.featureGroup().addTo(this.map);
    this.map.on("zoomend", () => this.placeLabels());
    this.observer = new ResizeObserver(() => this.fit());
    this.observer.observe(this.$el);
    this.draw();
  },
  unmounted() {
    this.observer?.disconnect();
    this.map?.remove();
  },
  methods: {
    fit() {
      const bounds = this.drawn.getBounds();
      this.map.invalidateSize({ animate: false });
      if (!(this.fitted = bounds.isValid())) return;
      this.map.fitBounds(bounds, { padding: [26, 26], maxZoom: 16, animate: false });
      this.placeLabels();
    },
    // A label steps aside from the dots if it can. One that would cover another waits for a closer zoom.
    placeLabels() {
      const point = (at) => this.map.latLngToLayerPoint(at);
      const dots = this.dots.map((at) => L.bounds(point(at).subtract([8, 8]), point(at).add([8, 8])));
      const placed = [];
      for (const { html, shape } of this.labels) {
        const half = L.point(html.offsetWidth, html.offsetHeight).divideBy(2);
        const [centre, bounds] = [point(shape.getCenter()), shape.getBounds()];
        const room = point(bounds.getSouthEast()).subtract(point(bounds.getNorthWest())).multiplyBy(0.45).subtract(half);
        const steps = STEPS.map((step) => L.point(Math.max(room.x, 0), Math.max(room.y, 0)).scaleBy(L.point(step)));
        const area = (step) => L.bounds(centre.add(step).subtract(half), centre.add(step).add(half));
        const step = steps.find((each) => !dots.some((dot) => dot.overlaps(area(each)))) ?? steps[0];
        const hidden = placed.some((other) => other.overlaps(area(step)));
        Object.assign(html.style, { left: `${step.x}px`, top: `${step.y}px`, visibility: hidden ? "hidden" : "" });
        if (!hidden) placed.push(area(step));
      }
    },
    draw() {
      if (!this.map) return;
      const { zones, sites } = JSON.parse(this.marks);
      const shapes = JSON.parse(this.shapes);
      const size = sites.length > 150 ? 9 : 15;
      const add = (layer, mark) => layer.bindPopup(() => card(mark)).addTo(this.drawn);
      this.drawn.clearLayers();
      this.dots = sites.map((site) => site.at);
      this.labels = [];
      zones.forEach((zone, index) => {
        const style = zone.colour
          ? { color: "#fff", weight: 2, fillColor: zone.colour, fillOpacity: this.tiles ? 0.45 : 0.6 }
          : { color: "#7b8a8c", weight: 1, dashArray: "4 4", fillOpacity: 0 };
        const [shape] = add(L.geoJSON(shapes[index], { style }), zone).getLayers();
        const html = element("div", zone.name);
        html.append(element("b", zone.label));
        this.labels.push({ html, shape });
        const icon = L.divIcon({ html, className: "zone-label", iconSize: [0, 0] });
        L.marker(shape.getCenter(), { icon, interactive: false, keyboard: false, zIndexOffset: size > 9 ? -1e5 : 1e5 }).addTo(this.drawn);
      });
      sites.forEach((site, index) => {
        const html = element("span", "", { className: `swatch ${site.colour ? "dot" : "cross"}` });
        html.style.setProperty("--colour", site.colour);
        const icon = L.divIcon({ html, className: "site", iconSize: site.colour ? [size, size] : [16, 16] });
        add(L.marker(site.at, { icon, title: site.name, keyboard: size > 9, zIndexOffset: site.colour ? index : 1e6 }), site);
      });
      this.fitted ? this.placeLabels() : this.fit();
    },
  },
};
