// Prints or copies the letter on the served page. Without JavaScript its buttons stay hidden.
{
  const showButtons = () => document.querySelector(".letter-actions")?.removeAttribute("hidden");
  showButtons();
  document.addEventListener("xc-update", showButtons);

  document.addEventListener("click", async ({ target }) => {
    if (target.id === "print-letter") {
      document.body.classList.add("printing-letter");
      print();
    } else if (target.id === "copy-letter") {
      const letter = document.getElementById("letter");
      getSelection().selectAllChildren(letter);
      await navigator.clipboard?.writeText(letter.innerText);
    }
  });
  addEventListener("afterprint", () => document.body.classList.remove("printing-letter"));
}
