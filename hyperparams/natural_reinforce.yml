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
LunarLander-v3: &lander
  policy: MlpPolicy
  n_timesteps: 400_000
  n_envs: 4
  n_steps: 500
  max_episode_steps: 500  # with no value added at the cut, hovering does not pay
  bootstrap_timeouts: false
  gamma: 0.998
  gae_lambda: 0.95
  target_kl: lin_0.02_from_0.3
  damping: 0.01
  ent_coef: 0.01
  n_critic_updates: 8
  policy_kwargs: "dict(activation_fn=nn.ReLU)"

LunarLanderContinuous-v3:
  <<: *lander
  ent_coef: 0

Hopper-v5: &mujoco
  policy: MlpPolicy
  n_timesteps: 400_000
  n_envs: 2
  n_steps: 800
  bootstrap_timeouts: true
  gamma: 0.995
  gae_lambda: 0.95
  target_kl: lin_0.06_from_0.25
  damping: 0.02
  momentum: 0.5
  ent_coef: 0
  n_critic_updates: 6
  policy_kwargs: "dict(log_std_init=-0.2)"

Walker2d-v5:
  <<: *mujoco
  n_timesteps: 720_000
  n_envs: 4
  n_steps: 750
  gamma: 0.99
  target_kl: lin_0.08_from_0.5
  damping: 0.05
  n_critic_updates: 5
  policy_kwargs: "dict(log_std_init=-0.5)"

Swimmer-v5:
  <<: *mujoco
  n_timesteps: 800_000
  n_envs: 3
  n_steps: 1000
  normalize_observations: false  # with them standardised, many seeds stay near a return of 30
  gamma: 0.999
  gae_lambda: 1
  target_kl: lin_0.05_from_0.3
  damping: 0.03
  n_critic_updates: 3
  policy_kwargs: "dict(log_std_init=-0.5)"

HalfCheetah-v5:
  <<: *mujoco
  n_timesteps: 1_000_000
  n_envs: 8
  n_steps: 250
  max_episode_steps: 250  # in whole episodes, some seeds stick at a poor gait
  gamma: 0.98
  gae_lambda: 0.9
  target_kl: lin_0.3
  damping: 0.05
  momentum: 0.6
  n_critic_updates: 5
  policy_kwargs: "dict(log_std_init=-1.3, net_arch=[128, 128], activation_fn=nn.ReLU)"

Ant-v5:
  <<: *mujoco
  n_timesteps: 1_000_000
  n_envs: 4
  n_steps: 750
  gamma: 0.99
  gae_lambda: 0.9
  target_kl: lin_0.1_from_0.4
  damping: 0.05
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
