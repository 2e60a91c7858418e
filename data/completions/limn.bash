# shellcheck shell=bash
# Completion for limn in bash. It reads the program's own help, so it never falls behind.

_limn() {
  local limn=$1 word=$2 previous=$3 choices=''
  if ((COMP_CWORD == 1)); then
    choices=$("$limn" --help 2>/dev/null | sed -nE 's/^  ([a-z]+) .*/\1/p')
  elif [[ $word == -* ]]; then
    choices=$("$limn" "${COMP_WORDS[1]}" --help 2>/dev/null | sed -nE 's/^  (--[a-z0-9_]+).*/\1/p')
  elif [[ $previous =~ ^--[a-z0-9_]+$ ]]; then
    # A flag's help runs up to the next flag, and lists any choices as [a, b].
    choices=$("$limn" "${COMP_WORDS[1]}" --help 2>/dev/null |
      awk -v flag="$previous" '/^  -/ { ours = $1 == flag } ours { printf "%s ", $0 }' |
      sed -nE 's/.*\[([a-z0-9_, ]+,[a-z0-9_, ]+)\].*/\1/p' | tr -d ,)
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _limn limn
