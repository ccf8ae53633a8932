"""One file per family of commands. They import the library only when they run, which keeps help quick."""
