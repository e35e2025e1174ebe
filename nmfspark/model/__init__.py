"""What every method shares: the `Method` contract, fitting, refits, and the fitted model."""
