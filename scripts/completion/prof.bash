# shellcheck shell=bash
# Completion for bash. prof itself knows its commands and flags, and the machine's events and cgroups.

_prof() {
  local line=${COMP_LINE:0:COMP_POINT} words answer candidate index
  # bash's own words are also split at ':' and '='.
  # shellcheck disable=SC2162 # a backslash quotes, as it does on the line
  read -a words <<<"$line"
  [[ $line != *[^\\][[:space:]] ]] || words+=('')
  mapfile -t answer < <("${words[0]/#\~/$HOME}" --complete "${words[@]:1}" 2>/dev/null)
  COMPREPLY=()
  case ${answer[0]-} in
    words)
      # bash replaces only $2, which is the end of the word.
      local kept=${words[-1]%"${2//\\/}"}
      for candidate in "${answer[@]:1}"; do
        candidate=${candidate%%$'\t'*}
        printf -v candidate %q "${candidate#"$kept"}"
        COMPREPLY+=("${candidate//\\,/,}")
      done
      ;;
    files) compopt -o default ;;
    workload*)
      local first=$((${answer[0]#* } + 2)) rest=$COMP_LINE count=0
      if declare -F _command_offset >/dev/null; then
        # Counts prof's words again, as bash has split them.
        for ((index = 0; index < COMP_CWORD && count < first; index++)); do
          rest=${rest#*"${COMP_WORDS[index]}"}
          [[ $rest != [[:space:]]* ]] || count=$((count + 1))
        done
        _command_offset "$index"
      else
        compopt -o default
        if ((first + 1 == ${#words[@]})); then mapfile -t COMPREPLY < <(compgen -c -- "$2"); fi
      fi
      ;;
  esac
}

complete -F _prof prof
