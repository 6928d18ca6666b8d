// Keeps the middle of the graph in view after a zoom, since the corners of a wide layout are empty.
document.querySelector(".zoom").addEventListener("change", event => {
  const picture = event.currentTarget.querySelector(".picture");
  picture.scrollTo((picture.scrollWidth - picture.clientWidth) / 2, (picture.scrollHeight - picture.clientHeight) / 2);
});
