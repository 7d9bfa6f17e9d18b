"""The torch side of the `deep` and `cae` methods, imported only when one of them runs."""
