# PersonPath22. A method's path is a directory or zip with <sequence>.txt.
PersonPath22:
  task: tracking
  format: personpath22
  path: data/gt/person_path_22/person_path_22-test
