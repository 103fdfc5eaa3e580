# TAO and its open-world variant. A method's path is its JSON file.
TAO:
  task: tracking
  format: tao
  path: data/tao/annotations/validation.json
TAO-OW-known:
  task: tracking
  format: tao_ow
  path: data/tao/annotations/validation.json
  subset: known
TAO-OW-unknown:
  task: tracking
  format: tao_ow
  path: data/tao/annotations/validation.json
  subset: unknown
