"""The works that a report can cite."""

from typing import NamedTuple


class Reference(NamedTuple):
    key: str
    short: str  # the authors as they are cited
    authors: str
    year: int
    title: str
    venue: str  # a journal, or the publisher of a book
    volume: str = ""
    pages: str = ""

    def __str__(self) -> str:
        authors = self.authors.replace(" and others", " et al.")
        return f"{authors} ({self.year}). {self.title}. {', '.join(filter(None, self[-3:]))}."

    @property
    def bibtex(self) -> str:
        where = {"journal": self.venue, "volume": self.volume, "pages": self.pages.replace("-", "--")}
        fields = {"author": self.authors, "year": self.year, "title": f"{{{self.title}}}"}
        fields |= where if self.volume else {"publisher": self.venue}
        lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items())
        entry = f"@{'article' if self.volume else 'book'}{{{self.key},\n{lines}}}\n"
        return entry.replace("\u00fc", r"{\"u}")


PYMC = Reference(
    "abrilpla2023",
    "Abril-Pla et al.",
    "Abril-Pla, O. and others",
    2023,
    "PyMC: a modern, and comprehensive probabilistic programming framework in Python",
    "PeerJ Computer Science",
    "9",
    "e1516",
)
BAMBI = Reference(
    "capretto2022",
    "Capretto et al.",
    "Capretto, T. and others",
    2022,
    "Bambi: a simple interface for fitting Bayesian linear models in Python",
    "Journal of Statistical Software",
    "103",
    "1-29",
)
ERRORS = Reference(
    "fruhwirthschnatter2004",
    "Frühwirth-Schnatter",
    "Frühwirth-Schnatter, S.",
    2004,
    "Estimating marginal likelihoods for mixture and Markov switching models using bridge sampling techniques",
    "The Econometrics Journal",
    "7",
    "143-167",
)
BRIDGE = Reference(
    "meng1996",
    "Meng and Wong",
    "Meng, X.-L. and Wong, W. H.",
    1996,
    "Simulating ratios of normalizing constants via a simple identity: a theoretical exploration",
    "Statistica Sinica",
    "6",
    "831-860",
)
WARP = Reference(
    "meng2002",
    "Meng and Schilling",
    "Meng, X.-L. and Schilling, S.",
    2002,
    "Warp bridge sampling",
    "Journal of Computational and Graphical Statistics",
    "11",
    "552-586",
)
LOO = Reference(
    "vehtari2017",
    "Vehtari et al.",
    "Vehtari, A. and Gelman, A. and Gabry, J.",
    2017,
    "Practical Bayesian model evaluation using leave-one-out cross-validation and WAIC",
    "Statistics and Computing",
    "27",
    "1413-1432",
)
OF_SCALES = {
    "kass-raftery": Reference(
        "kass1995",
        "Kass and Raftery",
        "Kass, R. E. and Raftery, A. E.",
        1995,
        "Bayes factors",
        "Journal of the American Statistical Association",
        "90",
        "773-795",
    ),
    "jeffreys": Reference(
        "jeffreys1961", "Jeffreys", "Jeffreys, H.", 1961, "Theory of Probability", "Oxford University Press"
    ),
}
