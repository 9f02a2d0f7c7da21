// Replaces a report with what the browser made of it.
const faults = [];
for (const element of document.querySelectorAll("script, img, hr, [src], [href]"))
  if (element !== document.currentScript) faults.push(`foreign element ${element.tagName}`);
if (document.documentElement.scrollWidth > innerWidth) faults.push("the page is too wide");

const pictures = document.querySelectorAll("svg");
for (const picture of pictures) {
  const frame = picture.getBoundingClientRect();
  const earlier = [];
  for (const label of picture.querySelectorAll("text")) {
    const box = label.getBoundingClientRect();
    const meets = (other) =>
      box.left < other.right && other.left < box.right && box.top < other.bottom && other.top < box.bottom;
    if (box.height < 11) faults.push(`tiny label ${label.textContent}`);
    if (box.left < frame.left || box.right > frame.right || box.top < frame.top || box.bottom > frame.bottom)
      faults.push(`clipped label ${label.textContent}`);
    if (earlier.some(meets)) faults.push(`overlapping label ${label.textContent}`);
    earlier.push(box);
  }
}

const seen = JSON.stringify({ heading: document.querySelector("h1").textContent, pictures: pictures.length, faults });
document.body.textContent = `@@${seen.replace(/[<>&]/g, (sign) => `\\u00${sign.charCodeAt(0).toString(16)}`)}@@`;
