# Every image of the site, by the id that a page gives in `data-source-id`.
credit: >-
  The illustrations, like the site's text, were made for this example by a language model, as SVG
  and HTML. Nothing is taken from elsewhere. The product and the harbours are invented.
license: Apache-2.0
images:
  glass:
    file: glass.svg
    shows: A glass dome on a brass base, half full of water, with a small boat afloat in it
  fortnight:
    file: fortnight.svg
    shows: A tide curve that narrows from springs to neaps and widens again
  bulges:
    file: bulges.svg
    shows: The Earth with two bulges of water, one facing the Moon and one facing away
  drawing:
    file: drawing.svg
    shows: A dimensioned drawing of the dome, its base and its pump
  lantern-point:
    file: lantern-point.svg
    shows: A striped lighthouse shines over a dark sea
  saltings:
    file: saltings.svg
    shows: A red sail among reeds at sunrise
  herring-quay:
    file: herring-quay.svg
    shows: Painted houses on a stone quay
  long-sound:
    file: long-sound.svg
    shows: A small boat between steep headlands, under a snowy peak
  three-sisters:
    file: three-sisters.svg
    shows: Three sea stacks against a sunset
  still-lagoon:
    file: still-lagoon.svg
    shows: One palm on a sandbar in turquoise water
