"""Steps that users write: their base class, their files, and the checked calls of their code."""
