"""`comppow doctor`. Start at `examination`; `validation` adds known loads, which `checks` judges."""
