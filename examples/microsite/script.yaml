# Who does what, and what goes wrong. The target is in spec.yaml.
# A step with `takes_over` is not in the first plan: the planner adds it when that task falls short.
# `fixtures` maps a file of the site to its source in fixtures/.
steps:
  - actor: worker-a
    specialization: designer
    task_id: design
    title: Design system and home page
    behavior: submit-pass
    fixtures: {style.css: style.css, index.html: index.html}

  - actor: worker-b
    specialization: curator
    task_id: gallery
    title: Draft the gallery
    needs: [design]
    behavior: submit-needs-followup
    reason: Only two of the six harbours are written up.
    fixtures: {gallery.html: gallery-partial.html}

  - actor: worker-c
    specialization: curator
    task_id: gallery-followup
    title: Complete the gallery
    takes_over: gallery
    behavior: submit-pass
    fixtures: {gallery.html: gallery.html}

  - actor: worker-d
    specialization: science_writer
    task_id: science
    title: Explain the physics
    needs: [design]
    behavior: crash-on-receive
    reason: Lost the tide tables.

  - actor: worker-e
    specialization: science_writer
    task_id: science-again
    title: Explain it as a story
    takes_over: science
    behavior: submit-pass
    fixtures: {science.html: science.html}

  - actor: worker-f
    specialization: spec_writer
    task_id: specs
    title: Write the spec sheet
    needs: [design]
    behavior: submit-fail-then-pass
    retry_max: 1
    fixtures: {specs.html: specs-draft.html}
    fixtures_retry: {specs.html: specs.html}

  - actor: worker-g
    specialization: rogue
    task_id: closing
    title: Write the closing pages
    needs: [design]
    behavior: route-bypass-attempt
    bypass_target: validator

  - actor: worker-h
    specialization: polish_writer
    task_id: closing-again
    title: Mission, about and preorder
    takes_over: closing
    behavior: submit-pass
    fixtures: {mission.html: mission.html, about.html: about.html, preorder.html: preorder.html}

  - actor: deployer
    task_id: deploy
    title: Assemble the site
    needs: [gallery, science, specs, closing]
    behavior: deploy
