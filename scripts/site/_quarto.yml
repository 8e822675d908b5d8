# scripts/build_docs.py copies this folder beside the pages, and writes contents.yml.
project:
  type: website

metadata-files: [contents.yml]

execute:
  enabled: false

# Read Markdown as a git host does: the same anchors and lists, and `--` and `@` as typed.
from: markdown+gfm_auto_identifiers+lists_without_preceding_blankline-citations-smart-implicit_figures-fancy_lists-subscript-superscript

website:
  title: lg_cotrain
  page-navigation: true
  sidebar:
    style: docked
    search: true
    collapse-level: 1

format:
  html:
    theme: default  # the named themes fetch their fonts from the internet
    html-math-method: mathml  # and so do MathJax and KaTeX
    css: styles.css
    toc: true
    tbl-colwidths: false
    grid:
      body-width: 900px
