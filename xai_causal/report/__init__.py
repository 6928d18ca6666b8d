"""Write the explanations of a whole table as a directory of HTML pages."""
