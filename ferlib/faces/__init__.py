"""Photo to face crops: open it (`images`), find faces (`detect`), cut them out (`align`)."""
