# For tools/converter.py --config-file. Each key selects and orders; labels are LaTeX.
dataset_names: [Salient, Camouflaged]
method_names:
  Baseline: Baseline
  Strong: Strong$_{R50}$
  Ours: \textbf{Ours}
metric_names:
  sm: $S_m\uparrow$
  wfm: $F^\omega_\beta\uparrow$
  mae: MAE$\downarrow$
  maxf: $F^{max}_\beta\uparrow$
  maxe: $E^{max}_m\uparrow$
