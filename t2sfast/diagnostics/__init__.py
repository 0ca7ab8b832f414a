"""The environment report and the numerical checks of `t2sfast doctor`."""
