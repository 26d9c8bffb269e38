# What the team must build. How it gets there is in script.yaml.
project:
  name: Neap
  tagline: The tide, on your desk.

# Each becomes a CSS variable.
design_tokens:
  ink: "#10293a"
  deep: "#0b2231"
  sea: "#17677a"
  foam: "#cfe8e4"
  paper: "#f7f2e8"
  brass: "#d9a650"
  display: '"Iowan Old Style", "Palatino Linotype", Palatino, Georgia, serif'
  text: system-ui, sans-serif

# In the order of the menu. A page is written to <id>.html.
pages:
  - {id: index, title: A tide glass, nav_label: Home, min_words: 120, images_min: 2}
  - {id: gallery, title: Six harbours, nav_label: Harbours, min_words: 100, images_min: 6}
  - {id: science, title: How it works, nav_label: How it works, min_words: 150, images_min: 2}
  - {id: specs, title: Specifications, nav_label: Specs, min_words: 70, images_min: 1}
  - {id: mission, title: Why we make it, nav_label: Mission, min_words: 80, images_min: 1}
  - {id: about, title: About Neap, nav_label: About, min_words: 60, images_min: 1}
  - {id: preorder, title: Reserve one, nav_label: Reserve, min_words: 70, images_min: 0}
