#compdef limn
# Completion for limn in zsh. It reads the program's own help, so it never falls behind.

local -a choices
if ((CURRENT == 2)); then
  choices=(${(f)"$($words[1] --help 2>/dev/null | sed -nE 's/^  ([a-z]+) +/\1:/p')"})
  _describe command choices
elif [[ $PREFIX == -* ]]; then
  choices=(${(f)"$($words[1] $words[2] --help 2>/dev/null | sed -nE 's/^  (--[a-z0-9_]+).*/\1/p')"})
  compadd -a choices
else
  _files
fi
