# shellcheck shell=bash
# Completion for kiln, which itself knows its commands, flags and their values. Where it
# offers nothing, bash completes a file's name.
_kiln() {
  local command=${COMP_WORDS[1]} word=$2 previous=$3
  ((COMP_CWORD > 1)) || command=
  # Bash splits --flag=value at the "=".
  if [[ $previous == = ]]; then previous=${COMP_WORDS[COMP_CWORD - 2]}; fi
  mapfile -t COMPREPLY < <("$1" --complete "$command" "$previous" "$word" 2>/dev/null)
}
complete -o default -F _kiln kiln
