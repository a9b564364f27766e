"""Solvers that work on the weights w themselves: minimise penalty(w) + Σᵢ costᵢ · loss(w·xᵢ).

From the bottom up: `rows` and `algebra` are vector code; `design` multiplies by the data; `sums` says what the Newton
solvers (`newton` for ½‖w‖², `lasso` for ‖w‖₁) ask of the data, which `losses` and `multiclass` supply; `descent` is
dual coordinate descent; and `strategy` chooses among them.
"""
