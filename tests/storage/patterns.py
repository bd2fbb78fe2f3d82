"""A tree of files, and what each pattern must find in it on every file system."""

TREE = [
    *("a.csv", "a1.csv", "a[1].csv", "b c.csv", ".hidden.csv", "b2.csv"),
    *("d/x.csv", "d/_DSC1.jpg", "d/_SUCCESS", "d/.x.csv.crc", "d/_temporary/0/t.csv", "d/e/y.csv", "d/.git/z.csv"),
    *("d2/w.csv", "run[1]/r.csv", "run1/wrong.csv"),
]
IN_D = ["_DSC1.jpg", "e/y.csv", "x.csv"]
# The names are those below the pattern's fixed folder.
FOUND = {
    "a.csv": ["a.csv"],
    "a[1].csv": ["a[1].csv"],
    "a[[]1].csv": ["a[1].csv"],
    "b[12].csv": ["b2.csv"],
    "a?.csv": ["a1.csv"],
    "*.csv": ["a.csv", "a1.csv", "a[1].csv", "b c.csv", "b2.csv"],
    ".*.csv": [".hidden.csv"],
    ".hidden.csv": [".hidden.csv"],
    "d": IN_D,
    "d/": IN_D,
    "d/**": IN_D,
    "d/*": ["_DSC1.jpg", "x.csv"],
    "d/**/*.csv": ["e/y.csv", "x.csv"],
    "d/.git/*.csv": ["z.csv"],
    "d*/*.csv": ["d/x.csv", "d2/w.csv"],
    "**/y.csv": ["d/e/y.csv"],
    "run[1]": ["r.csv"],
    "run[1]/*.csv": ["r.csv"],
    "missing.csv": [],
    "missing/*.csv": [],
    "a.csv/*": [],
    "A.csv": [],
}
