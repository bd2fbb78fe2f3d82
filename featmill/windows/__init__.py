"""Works out the columns of `windows`, from whole keys or from pieces of them."""
