// Filters and orders the cards, which the page already has. It never builds markup.
'use strict';

const search = document.getElementById('search');
const order = document.getElementById('order');
const count = document.getElementById('count');

const fold = (text) => text.normalize('NFKC').toLowerCase();

const cards = Array.from(document.querySelectorAll('.card'), (element) => ({
  element,
  score: Number(element.dataset.score || 0),
  gain: Number(element.dataset.gain || 0),
  text: fold(Array.from(element.querySelectorAll('.prompt, .caption, .rival, .name, li'),
    (part) => part.textContent).join('\n')),
}));

function filter() {
  const words = fold(search.value).split(/\s+/);
  let shown = 0;
  for (const card of cards) {
    card.element.hidden = !words.every((word) => card.text.includes(word));
    if (!card.element.hidden) shown += 1;
  }
  count.textContent = `${shown} of ${cards.length} ${count.dataset.of}`;
}

function sort() {
  const direction = Number(order.value);
  const by = order.selectedOptions[0].dataset.by || 'score';
  const sorted = document.createDocumentFragment();
  for (const card of cards.slice().sort((a, b) => direction * (a[by] - b[by]))) {
    sorted.append(card.element);
  }
  document.getElementById('cards').append(sorted);
}

search.addEventListener('input', filter);
order.addEventListener('change', sort);
// A browser may fill the controls in again when it comes back to the page.
window.addEventListener('pageshow', () => {
  filter();
  if (order.value !== '0') sort();
});
