"""The one owner of each cell's values: conditions, doses, variation and ties. It solves the cells that rows ask for."""
