// Rates are differences between the counts of two refreshes, so they begin when the page is opened.

const mostPoints = 150;

export class Rate {
  points = [];
  current = 0;

  // count takes a running total, which starts again when its route does.
  count(total, at) {
    if (at > this.at) this.add(Math.max(0, total - this.total) / (at - this.at) * 1000, at);
    Object.assign(this, { total, at });
  }

  add(value, at) {
    this.current = value;
    this.points.push({ value, at });
    if (this.points.length > mostPoints) this.points.shift();
  }
}

export const sum = (rates) => rates.reduce((total, rate) => total + rate.current, 0);

function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, value));
  return node;
}

// chart draws messages in and out on one scale, from zero.
export function chart() {
  const node = shape("svg", { viewBox: "0 0 1000 100", preserveAspectRatio: "none", class: "chart", "aria-hidden": true });
  const lines = ["in", "out"].map((name) => node.appendChild(shape("polyline", { class: name })));
  const draw = (now, ...rates) => {
    const peak = Math.max(0, ...rates.flatMap((rate) => rate.points.map((point) => point.value)));
    const span = Math.max(20_000, now - (rates[0].points[0]?.at ?? now));
    const place = ({ value, at }) => `${Math.round(1000 - (now - at) / span * 1000)},${(100 - value / (peak || 1) * 100).toFixed(1)}`;
    rates.forEach((rate, i) => lines[i].setAttribute("points", rate.points.map(place).join(" ")));
    return { peak, span };
  };
  return { node, draw };
}
