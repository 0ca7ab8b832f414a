"""Reading, cleaning, windowing and writing of time series tables and caption-series pairs."""
