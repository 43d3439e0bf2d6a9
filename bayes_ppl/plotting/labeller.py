"""Labels for ArviZ's plots."""

from arviz_base.labels import BaseLabeller

from bayes_ppl.plotting.style import plain


class PlainLabeller(BaseLabeller):
    """Keeps users' names and labels from being read as mathematics."""

    def var_name_to_str(self, var_name: object) -> str | None:
        return None if var_name is None else plain(var_name)

    def dim_coord_to_str(self, dim: object, coord_val: object, coord_idx: object) -> str:
        return plain(coord_val)
