// Shows where the model looked, by dimming the rest of the picture. The pointer or the arrow keys
// choose the word.
'use strict';

const veil = document.createElement('canvas');
veil.id = 'veil';
let shownWord = null;

function drawVeil(word, picture) {
  const cells = atob(word.dataset.map);
  const side = Math.round(Math.sqrt(cells.length));
  const pixels = new ImageData(side, side);
  for (let i = 0; i < cells.length; i += 1) pixels.data[4 * i + 3] = 0.85 * (255 - cells.charCodeAt(i));
  veil.width = side;
  veil.height = side;
  veil.getContext('2d').putImageData(pixels, 0, 0);

  // The picture keeps its shape inside its box, and the grid covers only the crop of it.
  const scale = Math.min(picture.width / picture.naturalWidth, picture.height / picture.naturalHeight);
  const from = Number(word.parentElement.dataset.from);
  const to = Number(word.parentElement.dataset.to);
  const along = (box, size) => [`${(box - size) / 2 + from * size}px`, `${(to - from) * size}px`];
  [veil.style.left, veil.style.width] = along(picture.width, scale * picture.naturalWidth);
  [veil.style.top, veil.style.height] = along(picture.height, scale * picture.naturalHeight);
  picture.after(veil);
}

function showWord(word) {
  if (word === shownWord) return;
  if (shownWord) shownWord.classList.remove('shown');
  veil.remove();
  shownWord = word;
  if (!word) return;
  word.classList.add('shown');
  const picture = word.closest('.card').querySelector('img');
  if (picture.naturalWidth > 0) drawVeil(word, picture);
}

// Not pointerover, which a resting pointer also causes when the keyboard scrolls the page.
for (const kind of ['pointermove', 'pointerdown']) {
  document.addEventListener(kind, (event) => showWord(event.target.closest('[data-map]')));
}
document.addEventListener('focusin', (event) => {
  if (shownWord && shownWord.parentElement === event.target) return;
  showWord(event.target.matches('.caption') ? event.target.firstElementChild : null);
});
document.addEventListener('keydown', (event) => {
  if (!shownWord) return;
  const neighbours = { ArrowLeft: shownWord.previousElementSibling, ArrowRight: shownWord.nextElementSibling };
  if (neighbours[event.key]) showWord(neighbours[event.key]);
});
