"""What every estimator shares: the contract, parameter rules, losses, progress."""

from tercet.core.interrupts import postpone_interrupts_while_compiling

postpone_interrupts_while_compiling()
