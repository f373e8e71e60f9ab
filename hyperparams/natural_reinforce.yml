# A key that an entry leaves out has the constructor's default.

default:
  policy: MlpPolicy
  n_timesteps: 1_000_000

# A starting point: it trains, and has not been tuned.
atari:
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper
  frame_stack: 4
  policy: CnnPolicy
  n_timesteps: 10_000_000
  n_steps: 1000
  ent_coef: 0.01
  vf_learning_rate: 0.001

CartPole-v1:
  policy: MlpPolicy
  n_timesteps: 50_000

Acrobot-v1:
  policy: MlpPolicy
  n_timesteps: 100_000

InvertedPendulum-v5:
  policy: MlpPolicy
  n_timesteps: 50_000

InvertedDoublePendulum-v5:
  policy: MlpPolicy
  n_timesteps: 100_000
  n_steps: 1000
  gamma: 0.98
  target_kl: lin_0.04
  damping: 0.1
  momentum: 0
  policy_kwargs: "dict(log_std_init=-1)"

Pendulum-v1:
  policy: MlpPolicy
  n_timesteps: 100_000
  n_envs: 8
  n_steps: 200
  gamma: 0.93
  target_kl: 0.15
  damping: 0.03
  momentum: 0
  vf_learning_rate: 0.01
  n_critic_updates: 5
  policy_kwargs: "dict(log_std_init=0.5, activation_fn=nn.ReLU)"

# From here to Ant, all but Swimmer have a gae_lambda below 1, which biases the gradient.
# With RepeatAction, n_timesteps and n_steps count actions.
LunarLander-v3: &lander
  policy: MlpPolicy
  n_timesteps: 250_000
  env_wrapper:
    - gymnasium.wrappers.RepeatAction:  # a landing counts only after 25 steps at rest, which sampling seldom finds
        num_repeats: 3
  n_envs: 4
  n_steps: 350
  bootstrap_timeouts: true
  gae_lambda: 0.85
  target_kl: lin_0.03_from_0.4
  damping: 0.05
  momentum: 0.7
  ent_coef: 0
  n_critic_updates: 6
  policy_kwargs: "dict(activation_fn=nn.ReLU)"

LunarLanderContinuous-v3: *lander

BipedalWalker-v3:
  policy: MlpPolicy
  n_timesteps: 400_000
  env_wrapper:
    - gymnasium.wrappers.ClipReward:  # at -100 a fall, it learns to stand still. Scores count the whole -100
        min_reward: -12
  n_steps: 2000
  bootstrap_timeouts: true
  gae_lambda: 0.9
  target_kl: lin_0.07_from_0.4
  damping: 0.2
  momentum: 0.5
  ent_coef: 0
  n_critic_updates: 6
  policy_kwargs: "dict(log_std_init=-0.3)"

Hopper-v5: &hopper
  policy: MlpPolicy
  n_timesteps: 160_000
  env_wrapper:
    - gymnasium.wrappers.RepeatAction:  # without it, some seeds learn only to stand, or to fall forward
        num_repeats: 2
  n_steps: 1000
  bootstrap_timeouts: true
  gae_lambda: 0.93
  target_kl: lin_0.06_from_0.35
  damping: 0.02
  momentum: 0.5
  ent_coef: 0
  n_critic_updates: 6
  policy_kwargs: "dict(log_std_init=-0.2)"

Walker2d-v5:
  <<: *hopper
  n_timesteps: 280_000
  n_steps: 1250
  gamma: 0.985
  gae_lambda: 0.85
  target_kl: lin_0.08_from_0.2
  damping: 0.2
  momentum: 0.6
  n_critic_updates: 5
  policy_kwargs: "dict(log_std_init=-0.5)"

Swimmer-v5:
  policy: MlpPolicy
  n_timesteps: 800_000
  n_envs: 3
  n_steps: 1000
  bootstrap_timeouts: true
  normalize_observations: false  # with them standardised, many seeds stay near a return of 30
  gamma: 0.999
  gae_lambda: 1
  target_kl: lin_0.05_from_0.3
  damping: 0.03
  momentum: 0.5
  ent_coef: 0
  n_critic_updates: 3
  policy_kwargs: "dict(log_std_init=-0.5)"

HalfCheetah-v5: &cheetah
  policy: MlpPolicy
  n_timesteps: 800_000
  n_envs: 8
  n_steps: 250
  max_episode_steps: 250  # in whole episodes, some seeds stick at a poor gait
  bootstrap_timeouts: true
  gamma: 0.98
  gae_lambda: 0.85
  target_kl: lin_0.3
  damping: 0.2
  momentum: 0.6
  ent_coef: 0
  n_critic_updates: 5
  policy_kwargs: "dict(log_std_init=-1.3, net_arch=[128, 128], activation_fn=nn.ReLU)"

Ant-v5:
  <<: *cheetah
  n_timesteps: 500_000
  n_envs: 4
  n_steps: 500
  gamma: 0.985
  gae_lambda: 0.8
  target_kl: lin_0.15_from_0.4
  damping: 0.5
  n_critic_updates: 4
  policy_kwargs: "dict(log_std_init=-1.4)"

PendulumNoVel-v1:
  policy: MlpLstmPolicy
  n_timesteps: 100_000
  n_envs: 8
  n_steps: 200
  gamma: 0.93
  target_kl: 0.1
  damping: 0.03
  momentum: 0
  vf_learning_rate: 0.01
  n_critic_updates: 5
  policy_kwargs: "dict(log_std_init=0.5, activation_fn=nn.ReLU)"

CartPoleNoVel-v1:
  policy: MlpLstmPolicy
  n_timesteps: 50_000

# Needs --gym-packages popgym. Each reward judges the action just taken, so a low gamma only removes noise.
popgym-RepeatPreviousEasy-v0:
  policy: MlpLstmPolicy
  n_timesteps: 200_000
  n_envs: 8
  n_steps: 50
  gamma: 0.3
  target_kl: 0.08
  damping: 0.003
