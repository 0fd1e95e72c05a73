# What the command prints, installed where man and the shells look for it.
foreach name, recipe : {
  'pippin.1': [['man'], get_option('mandir') / 'man1'],
  'pippin.bash': [['completion', 'bash'], get_option('datadir') / 'bash-completion/completions'],
  'pippin.fish': [['completion', 'fish'], get_option('datadir') / 'fish/vendor_completions.d'],
}
  custom_target(
    output: name, command: [pippin_command, recipe[0]], capture: true,
    install: true, install_dir: recipe[1],
  )
endforeach
