# A Matplotlib style sheet (not YAML), for plot.py --style-cfg.
figure.figsize: 16,4
savefig.format: pdf
savefig.dpi: 600
font.family: sans-serif
font.size: 12
axes.titleweight: bold
axes.grid: True
grid.alpha: 0.3
axes.spines.top: False
axes.spines.right: False
