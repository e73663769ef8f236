"""Charts as plain data, which Bokeh draws on the page and Matplotlib on paper."""
